//! Just enough HTTP/1.1 to carry load cheaply, since the load shares its cores with the server. Bodies need a `Content-Length`.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, ToSocketAddrs};

static END_OF_HEAD: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\r\n\r\n"));

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// It ends where the body's length goes. `path` follows `/api/v1`.
pub fn head_of_post(key: &str, organisation: &str, path: &str) -> String {
    format!(
        "POST /api/v1{path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {key}\r\nx-organisation-id: {organisation}\r\n\
         content-type: application/json\r\ncontent-length: "
    )
}

pub struct Message<'a> {
    head: &'a str,
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    /// A request's path, or a reply's status.
    pub fn subject(&self) -> &'a str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, wanted: &str) -> Option<&'a str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.trim())
    }
}

pub struct Wire<S> {
    stream: S,
    buffer: Vec<u8>,
}

impl Wire<TcpStream> {
    pub async fn connect(address: impl ToSocketAddrs) -> Self {
        let stream = TcpStream::connect(address).await.expect("the server accepts connections");
        stream.set_nodelay(true).unwrap();
        Self::new(stream)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, buffer: vec![0; 4096] }
    }

    /// `None` once the peer has gone. Neither side pipelines, so nothing follows a message.
    pub async fn read(&mut self) -> Option<Message<'_>> {
        let mut filled = 0;
        let head_end = loop {
            filled += self.read_more(filled).await?;
            if let Some(position) = END_OF_HEAD.find(&self.buffer[..filled]) {
                break position + 4;
            }
        };
        let head = Message { head: str::from_utf8(&self.buffer[..head_end]).ok()?, body: &[] };
        let end = head_end + head.header("content-length").map_or(Ok(0), str::parse).ok()?;
        while filled < end {
            filled += self.read_more(filled).await?;
        }
        Some(Message {
            head: str::from_utf8(&self.buffer[..head_end]).ok()?,
            body: &self.buffer[head_end..end],
        })
    }

    async fn read_more(&mut self, filled: usize) -> Option<usize> {
        if filled == self.buffer.len() {
            self.buffer.resize(filled * 2, 0);
        }
        let mut space = ReadBuf::new(&mut self.buffer[filled..]);
        poll_fn(|context| Pin::new(&mut self.stream).poll_read(context, &mut space)).await.ok()?;
        Some(space.filled().len()).filter(|count| *count > 0)
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Option<()> {
        while !bytes.is_empty() {
            bytes =
                &bytes[poll_fn(|context| Pin::new(&mut self.stream).poll_write(context, bytes))
                    .await
                    .ok()?..];
        }
        poll_fn(|context| Pin::new(&mut self.stream).poll_flush(context)).await.ok()
    }
}
