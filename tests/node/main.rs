//! The real image and the real chart, under a real kubelet.
