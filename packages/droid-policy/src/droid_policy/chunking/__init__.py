"""What every action-chunking policy shares: inputs and outputs, pre- and post-processing, and batches."""
