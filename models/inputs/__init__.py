"""What the models see, derived without weights. Training and every signature share it."""
