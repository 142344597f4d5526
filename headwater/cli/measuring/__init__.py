"""Commands that measure Headwater itself: accuracy, speed and faults."""
