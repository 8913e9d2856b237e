"""What the estimators share, from reading their input to the feature space."""
