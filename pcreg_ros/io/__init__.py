"""PointCloud2 bytes, cloud files, bags, URDFs and pictures."""
