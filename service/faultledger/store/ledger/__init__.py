"""The log itself: appending, reading, its clock, and what stands in for its archived and sealed parts."""
