//! Redis as production runs it.
