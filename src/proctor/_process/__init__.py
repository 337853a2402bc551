"""Starting, finding, inspecting and ending processes."""
