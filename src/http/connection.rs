//! One caller's connection: how long a slow one may stay, and how it ends when the server stops.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::ConnectInfo;
use axum::http::HeaderValue;
use axum::http::header::{CONNECTION, EXPECT};
use axum::{BoxError, Router};
use axum_server::accept::Accept;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tower::ServiceExt;

use super::{Site, router};
use crate::model::error::Error;
use crate::model::limits;
use crate::service::Service;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Also the idle timeout. Most proxies close idle connections after a minute, and should close first.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const TIME_TO_DRAIN: Duration = Duration::from_secs(5);
const MAX_BUFFERED_BYTES: usize = 128 << 10;
/// Once the server takes no more connections, a caller that does not read is dropped after this.
const TIME_TO_READ: Duration = Duration::from_millis(100);
/// For a request that has arrived and is being worked on.
const TIME_TO_ANSWER: Duration = Duration::from_secs(20);

/// What all connections share.
pub struct Connections {
    router: Router,
    site: Site,
    tls: Option<RustlsAcceptor>,
    keeps_alive: AtomicBool,
}

/// It changes once, when the server stops taking connections. Its sender can wait until every connection has dropped it.
pub(super) type Closing = watch::Receiver<()>;

/// How far a connection has got.
#[derive(Default)]
struct Progress {
    last_request_at: Mutex<Option<Instant>>,
    is_answering: AtomicBool,
    is_out_of_time: AtomicBool,
}

impl Connections {
    pub fn new(service: Service, site: Site, tls: Option<RustlsConfig>) -> Arc<Self> {
        let tls = tls.map(|tls| {
            // The default offers HTTP/2, which is not served.
            let mut settings = rustls::ServerConfig::clone(&tls.get_inner());
            settings.alpn_protocols = vec![b"http/1.1".into()];
            RustlsAcceptor::new(RustlsConfig::from_config(settings.into()))
        });
        Arc::new(Self { router: router(service, &site), site, tls, keeps_alive: true.into() })
    }

    /// From now on each answer says `Connection: close`.
    pub fn stop_keeping_alive(&self) {
        self.keeps_alive.store(false, Relaxed);
    }

    pub(super) async fn serve(&self, stream: TcpStream, peer: SocketAddr, closing: Closing) {
        let accepted_at = Instant::now();
        let Some(tls) = &self.tls else {
            return self.converse(stream, peer, accepted_at, closing).await;
        };
        let too_late = async {
            closing.clone().changed().await.ok();
            sleep_until(accepted_at + limits::TIME_TO_ARRIVE_AT_A_STOP).await;
        };
        tokio::select! {
            biased;
            secured = tls.accept(stream, ()) => {
                let Ok((stream, _)) = secured else { return };
                self.converse(stream, peer, accepted_at, closing.clone()).await;
            }
            () = too_late => {}
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        peer: SocketAddr,
        accepted_at: Instant,
        mut closing: Closing,
    ) {
        let progress = &Arc::<Progress>::default();
        let answer = service_fn(move |request: Request<Incoming>| {
            *progress.last_request_at.lock() = Some(Instant::now());
            progress.is_answering.store(true, Relaxed);
            // One that waits for `100 Continue` sends no body to a refusal.
            let (drains, progress_copy) =
                (!request.headers().contains_key(EXPECT), progress.clone());
            let mut request = request.map(|body| {
                Body::new(Upload { body: Some(body), progress: progress_copy, drains })
            });
            request.extensions_mut().insert(ConnectInfo(peer));
            let answering = self.router.clone().oneshot(self.site.normalise(request));
            async move {
                let Ok(mut response) = answering.await;
                progress.is_answering.store(false, Relaxed);
                if !self.keeps_alive.load(Relaxed) {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let connection = (http1::Builder::new().timer(TokioTimer::new()))
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_BUFFERED_BYTES)
            .serve_connection(TokioIo::new(stream), answer);
        let mut connection = pin!(connection);
        let never_asks = async {
            sleep(FIRST_REQUEST_TIMEOUT).await;
            if progress.last_request_at.lock().is_some() {
                pending::<()>().await;
            }
        };
        // The connection goes first, so that a request that has just come is read before it could be taken for idle.
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = closing.changed() => {}
            () = never_asks => return,
        }

        // This closes an idle connection at once. A new one is not idle: its request is on the way.
        let last_request_at = *progress.last_request_at.lock();
        if last_request_at.is_some() {
            connection.as_mut().graceful_shutdown();
        }
        let deadline = last_request_at.unwrap_or(accepted_at) + limits::TIME_TO_ARRIVE_AT_A_STOP;
        if timeout_at(deadline, &mut connection).await.is_ok() {
            return;
        }
        progress.is_out_of_time.store(true, Relaxed);
        let (out_of_time_at, mut is_answering) = (Instant::now(), true);
        while is_answering && out_of_time_at.elapsed() < TIME_TO_ANSWER {
            is_answering = progress.is_answering.load(Relaxed);
            if timeout(TIME_TO_READ, &mut connection).await.is_ok() {
                return;
            }
        }
    }
}

/// A request's body, which fails if it keeps a stopping server waiting. It needs no waker for that: it is read in its connection's task.
struct Upload {
    /// None once it has ended.
    body: Option<Incoming>,
    progress: Arc<Progress>,
    drains: bool,
}

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let polled = match Pin::new(body).poll_frame(context) {
            Poll::Pending if self.progress.is_out_of_time.load(Relaxed) => {
                Poll::Ready(Some(Err(Error::stopping().into())))
            }
            polled => polled.map_err(BoxError::from),
        };
        if matches!(polled, Poll::Ready(None | Some(Err(_)))) {
            self.body = None;
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

/// Drains for a while what no handler has read. Otherwise the connection closes unannounced, under the answer or the caller's next request.
impl Drop for Upload {
    fn drop(&mut self) {
        if self.drains
            && !self.is_end_stream()
            && let Ok(runtime) = Handle::try_current()
        {
            let mut rest =
                Self { body: self.body.take(), progress: self.progress.clone(), drains: false };
            let drain = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(async move { timeout(TIME_TO_DRAIN, drain).await });
        }
    }
}
