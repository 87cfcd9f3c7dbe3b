"""From raw logs to point-in-time examples. Nothing here loads TensorFlow."""
