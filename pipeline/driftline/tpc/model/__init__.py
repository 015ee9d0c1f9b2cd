"""The Kalman filter of a helix in gas, shared by following, merging and the fit."""
