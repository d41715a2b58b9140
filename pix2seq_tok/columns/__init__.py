"""The objects of an image or a dataset, as typed columns."""
