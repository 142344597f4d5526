"""Running a diagnosis, storing it, mapping its blast radius, publishing it and replaying it."""
