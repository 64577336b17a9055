//! Where results go. A file appears by rename when it is complete, so a failure leaves the old one as it was.

#[cfg(unix)]
mod signals;

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::failure::{Failure, Result};

pub struct Output {
    /// What messages call it.
    name: String,
    /// Without a file it is standard output.
    file: Option<File>,
    /// The file's name while it is written, and the name that it then takes.
    renaming: Option<(TempPath, PathBuf)>,
    /// Whether it replaces an input, which could not be computed again after a loss of power.
    precious: bool,
    position: u64,
}

/// Writes to standard output.
pub fn print(text: &[u8]) -> Result<()> {
    let mut output = Output::create(None, [])?;
    output.put(text)?;
    output.commit()
}

impl Output {
    /// Starts a file, or without a path standard output. `inputs` are the files that the job reads.
    pub fn create<'a>(path: Option<&Path>, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Output> {
        let name = "standard output".into();
        let mut output = Output { name, file: None, renaming: None, precious: false, position: 0 };
        if let Some(path) = path.filter(|&path| path != "-" && path != "/dev/stdout") {
            output.name = path.display().to_string();
            output.open(path).map_err(|error| output.failure(error))?;
            let target = output.renaming.as_ref().map(|(_, target)| target);
            output.precious =
                inputs.into_iter().any(|input| fs::canonicalize(input).is_ok_and(|at| Some(&at) == target));
        }
        Ok(output)
    }

    fn open(&mut self, path: &Path) -> io::Result<()> {
        // Opening the old file changes nothing, and refuses one that is protected.
        let permissions = match File::options().write(true).open(path) {
            Ok(old) if old.metadata()?.is_file() => Some(old.metadata()?.permissions()),
            Ok(device) => {
                self.file = Some(device);
                return Ok(());
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let mut target = std::path::absolute(path)?;
        while let Ok(link) = fs::read_link(&target) {
            target = target.with_file_name(link);
        }
        let folder = fs::canonicalize(target.parent().unwrap_or(&target))?;
        let target = folder.join(target.file_name().ok_or(io::ErrorKind::InvalidFilename)?);
        let create = |path: &Path| {
            #[cfg(unix)]
            signals::remove_when_killed(path);
            File::options().read(true).write(true).create_new(true).open(path)
        };
        let (file, temporary) = tempfile::Builder::new().prefix(".pointfuse-").make_in(folder, create)?.into_parts();
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        (self.file, self.renaming) = (Some(file), Some((temporary, target)));
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn failure(&self, error: io::Error) -> Failure {
        Failure::writing(&self.name, error)
    }

    /// The file, if it is a regular one.
    pub fn regular_file(&self) -> Option<&File> {
        self.renaming.as_ref().and(self.file.as_ref())
    }

    /// Whether a progress bar would be mixed up with it.
    pub fn is_terminal(&self) -> bool {
        self.file.as_ref().map_or_else(|| io::stdout().is_terminal(), File::is_terminal)
    }

    /// Gives a regular file its final size. Where the system can set the space aside, a full disk shows now.
    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        let Some(file) = self.regular_file() else { return Ok(()) };
        #[cfg(target_os = "linux")]
        if let Ok(bytes @ 1..) = bytes.try_into() {
            // SAFETY: the descriptor is open, and the call touches no memory.
            let status = unsafe { libc::fallocate(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, bytes) };
            let error = io::Error::last_os_error();
            if status != 0 && error.kind() != io::ErrorKind::Unsupported {
                return Err(self.failure(error));
            }
        }
        file.set_len(bytes).map_err(|error| self.failure(error))
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| self.failure(error))
    }

    /// Writes at a position. Only a regular file can take any but the next one.
    pub fn put_at(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        if let Some(mut file) = self.file.as_ref().filter(|_| position != self.position) {
            self.position = file.seek(SeekFrom::Start(position)).map_err(|error| self.failure(error))?;
        }
        self.put(bytes)
    }

    /// Makes the output appear.
    pub fn commit(mut self) -> Result<()> {
        let mut finish = || {
            self.flush()?;
            self.file.take().filter(|_| self.precious).map_or(Ok(()), |file| file.sync_all())?;
            self.renaming.take().map_or(Ok(()), |(temporary, target)| Ok(temporary.persist(target)?))
        };
        finish().map_err(|error| self.failure(error))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.as_mut().map_or_else(|| io::stdout().write(bytes), |file| file.write(bytes))?;
        self.position += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
