"""PointCloud2 bytes and files."""
