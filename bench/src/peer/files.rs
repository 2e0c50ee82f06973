//! The links, in each server's own format.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use shunt_server::Driver;

use crate::links::{self, Link};
use crate::machine::{Machine, output_of};
use crate::process::Process;

pub const OPENSSL_CONFIG: &str = "openssl.cnf";
/// The socket is named through the working directory, as the folder's own path may be too long for a socket.
pub(super) const REDIS_SOCKET: &str = "/proc/self/cwd/redis.socket";

pub struct Files {
    pub folder: PathBuf,
    /// The file that `shunt import` reads, and that HAProxy uses as its map.
    pub table: PathBuf,
}

impl Files {
    /// Writes the files that do not depend on the links.
    pub fn new(folder: &Path) -> Result<Self> {
        let files = Self { folder: folder.to_owned(), table: folder.join("links.tsv") };
        // rcgen's default is P-384, with which OpenSSL is many times slower.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["s.example".to_owned()])?.self_signed(&key)?;
        fs::write(files.certificate(), certificate.pem() + &key.serialize_pem())?;
        fs::write(folder.join(OPENSSL_CONFIG), include_str!("openssl.cnf"))?;
        Ok(files)
    }

    pub fn write_nginx_map(&self, count: usize) -> Result<()> {
        let line = |Link { code, target }| format!("/{code} \"{target}\";\n");
        Ok(links::write_lines(count, &self.folder.join("nginx.map"), line)?)
    }

    pub fn write_redis_dump(&self, machine: &Machine, count: usize) -> Result<()> {
        let commands = self.folder.join("redis.txt");
        links::write_lines(count, &commands, |Link { code, target }| format!("SET {code} {target}\r\n"))?;
        let _redis = Process::start(&mut self.redis(Command::new(&machine.redis)))?;
        let client = |word| {
            let mut command = Command::new("redis-cli");
            command.args(["-e", "-s", REDIS_SOCKET, word]).current_dir(&self.folder);
            command
        };
        let has_started = (0..600).any(|_| {
            sleep(Duration::from_millis(50));
            output_of(&mut client("ping")).is_ok()
        });
        let is_filled = has_started && client("--pipe").stdin(File::open(commands)?).output()?.status.success();
        ensure!(is_filled, "Redis did not take the links");
        output_of(&mut client("save")).map(drop)
    }

    /// Makes `server` load the dump, and save nothing.
    pub(super) fn redis(&self, mut server: Command) -> Command {
        server.args(["--port", "0", "--unixsocket", REDIS_SOCKET, "--save", "", "--dbfilename", "stack.rdb"]);
        server.current_dir(&self.folder).stdout(Stdio::null());
        server
    }

    /// The file also holds the key, which is ECDSA on P-256.
    pub fn certificate(&self) -> PathBuf {
        self.folder.join("certificate.pem")
    }

    pub fn data(&self, driver: Driver) -> PathBuf {
        self.folder.join(format!("data-{driver}"))
    }
}
