fn main() -> std::process::ExitCode {
    truetile::cli::main()
}
