"""Jobs made of many runs or many answers: tuning, sweeps, audits and reports."""
