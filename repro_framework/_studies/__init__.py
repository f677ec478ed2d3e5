"""The built-in studies, one folder each. They are found through an entry point, like any plugin's."""
