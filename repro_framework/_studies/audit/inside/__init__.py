"""Runs inside the training's process, before its imports. So these modules import only the standard library."""
