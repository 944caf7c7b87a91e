"""What several kinds of process share: folding a slice, publishing, wake-ups and the operator's ways out."""
