//! The simulator, multi-process tests and benchmarks.
