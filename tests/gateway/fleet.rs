//! Reloads, protocols, shutdown and slow or oversized clients.
