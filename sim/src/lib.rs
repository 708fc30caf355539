//! A software GPU beneath the ROCm runtime.
