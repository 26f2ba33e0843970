"""Runs `torch.compile` on the virtual GPU. Each part is hooked in as PyTorch imports the module that it changes."""
