//! `sub` writing into a pipe.
