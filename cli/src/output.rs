//! Where results go. A file appears by rename when it is complete, so a failure leaves the old one as it was.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use memmap2::MmapMut;
use tempfile::TempPath;

use crate::failure::{Failure, Result, fail};
use crate::system::{self, Identity, MappingGuard};

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

pub struct Output {
    /// What messages call it.
    name: String,
    /// Without a file it is standard output.
    file: Option<File>,
    ending: Ending,
    /// The regular file that it replaces or adds to, if there is one.
    existing: Option<Identity>,
    position: u64,
}

/// What makes the output appear once it is complete.
enum Ending {
    /// Nothing: it is a stream, such as a pipe or a device, which gets the bytes as they are written.
    Close,
    Rename {
        temporary: TempPath,
        target: PathBuf,
    },
    /// It is gathered in a temporary file, and then copied to this stream.
    Copy(File),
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
        let path = path.filter(|&path| path != "-");
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let mut output = Output { name, file: None, ending: Ending::Close, existing: None, position: 0 };
        let opened = match path {
            Some(path) => output.open(path),
            None => system::standard_output().and_then(|file| file.map_or(Ok(()), |file| output.open_stream(file))),
        };
        opened.map_err(|error| output.failure(error))?;
        if output.regular_file().is_none()
            && let Some(input) = inputs.into_iter().find(|input| output.overwrites(input))
        {
            let (name, input) = (&output.name, input.display());
            fail!(Call, "{name} leads into the input {input}; to replace that file, name it with `-o`");
        }
        Ok(output)
    }

    fn open(&mut self, path: &Path) -> io::Result<()> {
        if path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // Links are followed one at a time, because any of them may be the name of a descriptor. What that
        // one points to is a file that the caller has open, perhaps to append to it, and must not be replaced.
        let mut target = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            if let Some(stream) = system::open_stream(&target) {
                return self.open_stream(stream?);
            }
            let (folder, name) = target.parent().zip(target.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
            target = fs::canonicalize(folder)?.join(name);
            let Ok(link) = fs::read_link(&target) else { break };
            target = target.with_file_name(link);
        }
        // Opening the old file changes nothing, and refuses one that is protected.
        match File::options().write(true).open(path) {
            Ok(old) if system::regular(&old)?.is_some() => self.open_beside(target, Some(old)),
            Ok(device) => self.open_stream(device),
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.open_beside(target, None),
            Err(error) => Err(error),
        }
    }

    fn open_stream(&mut self, stream: File) -> io::Result<()> {
        self.existing = system::regular(&stream)?.map(|_| Identity::of(&stream)).transpose()?;
        self.file = Some(stream);
        Ok(())
    }

    /// Starts a temporary file in the folder of `target`, which is to take the place of `old`.
    fn open_beside(&mut self, target: PathBuf, old: Option<File>) -> io::Result<()> {
        self.existing = old.as_ref().map(Identity::of).transpose()?;
        let create = |path: &Path| system::create_unfinished(path, old.as_ref());
        let folder = target.parent().unwrap_or(&target);
        let (file, temporary) = tempfile::Builder::new().prefix(".pointfuse-").make_in(folder, create)?.into_parts();
        (self.file, self.ending) = (Some(file), Ending::Rename { temporary, target });
        Ok(())
    }

    /// Whether it replaces, or adds to, the file at this path. `-` is standard input.
    pub fn overwrites(&self, input: &Path) -> bool {
        let identity = || if input == "-" { Identity::of(&system::standard_input()?) } else { Identity::at(input) };
        self.existing.as_ref().is_some_and(|existing| identity().is_ok_and(|input| input == *existing))
    }

    /// Allows [`put_at`](Self::put_at) to take any position. A stream then gets nothing until the output is complete.
    pub fn allow_any_order(&mut self) -> Result<()> {
        if let (Ending::Close, Some(stream)) = (&self.ending, &mut self.file) {
            self.name = format!("{} by way of a temporary file in {}", self.name, std::env::temp_dir().display());
            let gathered = tempfile::tempfile().map_err(|error| Failure::writing(&self.name, error))?;
            self.ending = Ending::Copy(std::mem::replace(stream, gathered));
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn failure(&self, error: io::Error) -> Failure {
        Failure::writing(&self.name, error)
    }

    /// The file, if it is a regular one that this process made.
    pub fn regular_file(&self) -> Option<&File> {
        self.file.as_ref().filter(|_| !matches!(self.ending, Ending::Close))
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

    /// Has `fill` write to all of a [regular file](Self::regular_file), which is mapped into memory meanwhile.
    pub fn fill_mapped(&self, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        let file = self.regular_file().expect("only a regular file is mapped");
        // SAFETY: the file is a temporary one that this process made and no other knows of.
        let mut map = unsafe { MmapMut::map_mut(file) }.map_err(|error| self.failure(error))?;
        let _guard = MappingGuard::new(&map, &format!("cannot write {}: the disk is full, or failed", self.name));
        fill(&mut map)?;
        // Only Linux promises that waiting for a file's disk covers what was written through a map.
        self.existing.iter().try_for_each(|_| map.flush_async()).map_err(|error| self.failure(error))
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| self.failure(error))
    }

    /// Writes at a position. A stream can take only the next one.
    pub fn put_at(&mut self, position: u64, bytes: &[u8]) -> Result<()> {
        if let Some(mut file) = self.file.as_ref().filter(|_| position != self.position) {
            self.position = file.seek(SeekFrom::Start(position)).map_err(|error| self.failure(error))?;
        }
        self.put(bytes)
    }

    /// Makes the output appear. The inputs must have been closed, because Windows replaces no file that is mapped.
    pub fn commit(mut self) -> Result<()> {
        self.finish().map_err(|error| self.failure(error))
    }

    fn finish(&mut self) -> io::Result<()> {
        let Some(mut file) = self.file.take() else { return io::stdout().flush() };
        match std::mem::replace(&mut self.ending, Ending::Close) {
            Ending::Close => system::close(file),
            Ending::Copy(mut stream) => {
                file.rewind()?;
                io::copy(&mut file, &mut stream)?;
                system::close(stream)
            }
            Ending::Rename { mut temporary, target } => {
                // Waiting for the disk is slow, so it is done only where an old file is at stake.
                if self.existing.is_some() {
                    system::wait_for_disk(&file)?;
                }
                system::keep(file)?;
                // Unlike `persist`, this keeps the file's attributes on Windows, and lets others go on reading the old one.
                fs::rename(&temporary, target)?;
                temporary.disable_cleanup(true);
                Ok(())
            }
        }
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
