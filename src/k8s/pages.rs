//! Sizes the pages of a watch's list by their bytes.
//!
//! A page is in memory whole, and a tenant's objects may be 1.5 MiB each. But the API server's work for
//! a page hardly depends on its size, so a long list in small pages is slow. Pages therefore grow while
//! their objects are small, and one that turns out large is dropped and asked for again in a safe size.

use std::sync::atomic::{AtomicUsize, Ordering};

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{Request, Response};
use kube::client::Body;
use tower::BoxError;

/// A page of this many objects is read whatever its size.
const FEWEST_OBJECTS: usize = 20;
/// What Kubernetes' own clients ask for.
const MOST_OBJECTS: usize = 500;
const WANTED_BYTES: usize = 1 << 20;
/// For a page of more than the fewest objects.
const MAX_BYTES: usize = 4 << 20;

pub(super) struct Pages {
    /// How many objects to ask for next.
    limit: AtomicUsize,
}

impl Pages {
    pub fn new() -> Self {
        Self {
            limit: AtomicUsize::new(FEWEST_OBJECTS),
        }
    }

    /// Sends a list's request, which has a query but no `limit`, and reads the whole answer.
    pub async fn fetch(
        &self,
        client: &kube::Client,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let (head, _) = request.into_parts();
        loop {
            // Only a page that arrives earns a larger one, as any failure may be due to its size.
            let limit = self.limit.swap(FEWEST_OBJECTS, Ordering::Relaxed);
            let mut request = Request::from_parts(head.clone(), Body::empty());
            *request.uri_mut() = format!("{}&limit={limit}", head.uri).parse()?;
            let (answer, body) = client.send(request).await?.into_parts();
            let max_bytes = if limit > FEWEST_OBJECTS {
                MAX_BYTES
            } else {
                usize::MAX
            };
            match Limited::new(body, max_bytes).collect().await {
                Ok(body) => {
                    let page = body.to_bytes();
                    if answer.status.is_success() {
                        let fitting = limit * WANTED_BYTES / page.len().max(1);
                        let next = fitting.clamp(FEWEST_OBJECTS, MOST_OBJECTS);
                        self.limit.store(next, Ordering::Relaxed);
                    }
                    return Ok(Response::from_parts(answer, page.into()));
                }
                Err(error) if error.is::<LengthLimitError>() => {}
                Err(error) => return Err(error),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]

    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    /// Lists objects of these sizes, and gives each call's `limit` and the bytes of each page that was kept.
    async fn list(sizes: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
        let count = sizes.len();
        let limits = Arc::new(Mutex::new(Vec::new()));
        let noted = limits.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            let query = request.uri().query().unwrap();
            let (first, limit) = query
                .strip_prefix("continue=")
                .unwrap()
                .split_once("&limit=")
                .unwrap();
            let [first, limit] = [first, limit].map(|number| number.parse::<usize>().unwrap());
            noted.lock().push(limit);
            let bytes = sizes.iter().skip(first).take(limit).sum();
            let page = Response::new(Body::from(vec![0; bytes]));
            std::future::ready(Ok::<_, BoxError>(page))
        });
        let client = kube::Client::new(server, "default");
        let pages = Pages::new();
        let mut kept = Vec::new();
        let mut first = 0;
        while first < count {
            let request = Request::get(format!("/pods?continue={first}")).body(Body::empty());
            let page = pages.fetch(&client, request.unwrap()).await.unwrap();
            kept.push(page.into_body().collect_bytes().await.unwrap().len());
            first += limits.lock().last().unwrap();
        }
        (limits.lock().clone(), kept)
    }

    #[tokio::test]
    async fn small_objects_come_in_large_pages() {
        assert_eq!(list(vec![1_000; 1_020]).await.0, [20, 500, 500]);
    }

    #[tokio::test]
    async fn large_objects_behind_small_ones_come_in_small_pages() {
        const LARGE: usize = 300_000;
        let (limits, kept) = list([[100; 20], [LARGE; 20], [LARGE; 20]].concat()).await;
        assert_eq!(limits, [20, 500, 20, 20]);
        assert_eq!(kept, [2_000, 20 * LARGE, 20 * LARGE]);
    }
}
