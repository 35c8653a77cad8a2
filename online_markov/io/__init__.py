"""Reading logs into batches of readings (`log`), and writing verdicts as rows (`rows`)."""
