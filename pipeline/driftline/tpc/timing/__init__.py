"""When each track's collision happened, in a continuous frame."""
