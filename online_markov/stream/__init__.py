"""Running a fleet of detectors over a feed: a file, a pipe or a broker."""
