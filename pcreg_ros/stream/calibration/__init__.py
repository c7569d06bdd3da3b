"""An extrinsic from many pairs, and its file."""
