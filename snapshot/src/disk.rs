//! The one way to the files of a data directory, so that tests can put a failing disk behind it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rustix::fs::{Advice, fadvise};

use crate::error::Error;
use crate::mapping::{self, COPY_BYTES};

/// A flat directory. Its names are durable only after [`Disk::sync`], and a file's bytes after [`DiskFile::sync`].
pub trait Disk: Send + Sync {
    /// Returns the path that messages name.
    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Empties the file if it exists.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open_to_read(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn read(&self, name: &str) -> io::Result<Bytes>;
    /// Maps a file into memory. It must never be written again.
    fn map(&self, name: &str) -> io::Result<Bytes>;
    /// Lets the page cache drop those pages of a synced file that no mapping is using.
    fn forget(&self, _name: &str) {}
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

pub trait DiskFile: Send {
    /// Returns exactly `length` bytes.
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>>;
    fn length(&self) -> io::Result<u64>;
    /// After an error, part of `bytes` may have been written.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&mut self, length: u64) -> io::Result<()>;
    /// Lets the disk begin its work, so that a later [`DiskFile::sync`] has less to wait for. It promises nothing.
    fn start_sync(&self) {}
    fn sync(&mut self) -> io::Result<()>;
}

impl dyn Disk + '_ {
    /// Returns the path of the file `name`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Returns a function that turns an I/O error into an error about the file `name`.
    pub fn failed(&self, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::io(&self.file(name), cause)
    }

    pub fn names(&self) -> Result<Vec<String>, Error> {
        self.list().map_err(|cause| Error::io(self.path(), cause))
    }

    pub fn sync_names(&self) -> Result<(), Error> {
        self.sync().map_err(|cause| Error::failed_sync(self.path(), &cause))
    }

    /// Writes and syncs a new file, but not its name. After an error the file is removed.
    pub(crate) fn write_new(&self, name: &str, parts: &[impl AsRef<[u8]>]) -> Result<Box<dyn DiskFile>, Error> {
        let mut file = self.write_unsynced(name, parts)?;
        self.sync_new(name, &mut *file).map(|()| file)
    }

    /// After an error the file is removed.
    pub(crate) fn write_unsynced(&self, name: &str, parts: &[impl AsRef<[u8]>]) -> Result<Box<dyn DiskFile>, Error> {
        let write = || {
            let mut file = self.create(name)?;
            let mut offset = 0;
            for part in parts.iter().map(AsRef::as_ref) {
                file.write_at(offset, part)?;
                offset += part.len() as u64;
            }
            Ok(file)
        };
        write().map_err(self.failed(name)).inspect_err(|_| _ = self.remove(name))
    }

    /// After an error the file is removed.
    pub(crate) fn sync_new(&self, name: &str, file: &mut dyn DiskFile) -> Result<(), Error> {
        file.sync().map_err(|cause| Error::failed_sync(&self.file(name), &cause)).inspect_err(|_| _ = self.remove(name))
    }

    /// Makes `name` appear whole or not at all. After any error but [`Error::Stopped`], it is as it was.
    pub fn write_whole(&self, temporary: &str, name: &str, bytes: &[u8]) -> Result<Box<dyn DiskFile>, Error> {
        let file = self.write_new(temporary, &[bytes])?;
        self.rename(temporary, name).map_err(self.failed(name))?;
        self.sync_names()?;
        Ok(file)
    }
}

/// A real directory.
pub struct Directory {
    path: PathBuf,
    /// This is held open, so that running out of descriptors cannot pass for a failed sync.
    handle: File,
}

impl Directory {
    /// Durably creates the directory and its parent, if they are missing.
    pub fn create(path: &Path) -> Result<Self, Error> {
        if !path.exists() {
            create_and_sync(path).map_err(|cause| Error::io(path, cause))?;
        }
        Self::new(path)
    }

    pub fn new(path: &Path) -> Result<Self, Error> {
        Ok(Self { path: path.to_owned(), handle: File::open(path).map_err(|cause| Error::io(path, cause))? })
    }
}

fn create_and_sync(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    std::path::absolute(path)?.ancestors().skip(1).take(2).try_for_each(|parent| File::open(parent)?.sync_all())
}

impl Disk for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().write(true).create(true).truncate(true).mode(0o600).open(self.path.join(name))?))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().write(true).open(self.path.join(name))?))
    }

    fn open_to_read(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::open(self.path.join(name))?))
    }

    fn read(&self, name: &str) -> io::Result<Bytes> {
        mapping::read(&File::open(self.path.join(name))?)
    }

    fn map(&self, name: &str) -> io::Result<Bytes> {
        mapping::map(&File::open(self.path.join(name))?)
    }

    fn forget(&self, name: &str) {
        _ = File::open(self.path.join(name)).map(|file| fadvise(file, 0, None, Advice::DontNeed));
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

impl DiskFile for File {
    fn read_at(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn write_at(&mut self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            // The pieces are aligned, so that the page cache can hold each as one huge page.
            let (piece, rest) = bytes.split_at(bytes.len().min(COPY_BYTES - offset as usize % COPY_BYTES));
            self.write_all_at(piece, offset)?;
            offset += piece.len() as u64;
            bytes = rest;
        }
        Ok(())
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn start_sync(&self) {
        mapping::start_writeback(self);
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Returns the path within `directory` of each file in one of its folders, at any depth.
pub(crate) fn files_under(directory: &Path, folder: &str) -> Result<Vec<String>, Error> {
    let full_path = directory.join(folder);
    let entries = match fs::read_dir(&full_path).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|cause| Error::io(&full_path, cause))?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        let path = format!("{folder}/{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() {
            paths.extend(files_under(directory, &path)?);
        } else {
            paths.push(path);
        }
    }
    Ok(paths)
}
