"""One detector for each kind of fault. `registry.py` lists them."""
