/// Jobs make and free many large buffers. The system's allocator hands each back to the kernel, and
/// faulting them in again takes a tenth of a build.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    truetile::cli::main()
}
