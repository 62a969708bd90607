//! A client's frame loop, simulated.
