"""Generated inputs, at the file sizes of the real dataset."""
