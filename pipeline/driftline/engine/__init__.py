"""Steps, chains, and the scheduler that runs them on a device."""
