"""The HTML report. It has no public Python API: use `midcourse report`."""
