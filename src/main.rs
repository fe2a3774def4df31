//! The `tollgate` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In KiB. By default memory goes back to the system in pieces so large that idle connections pin them.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, 64);
    tollgate::Gateway::new().main()
}
