//! The `tollgate` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // In KiB. By default only whole huge pages go back to the system, and one idle connection pins each.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_min_size, 64);
    tollgate::Gateway::new().main()
}
