"""The terms of the click model. To add one, write its class and give it a line in `registry.py`."""
