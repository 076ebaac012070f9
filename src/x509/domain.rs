//! The domain in a SAN or a name constraint, as Go's crypto/x509/verify.go reads it.

/// `domainToReverseLabels`: no label is empty or has a space. The empty text passes.
pub(super) fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|c| c.is_ascii_graphic());
    text.is_empty() || text.split('.').all(is_label)
}

/// The local part and the domain (`parseRFC2821Mailbox`).
pub(super) fn mailbox(text: &str) -> Option<(&str, &str)> {
    let (local, domain) = text.rsplit_once('@')?;
    let is_sound = local.starts_with('"') || !local.is_empty() && is_domain(local);
    (is_sound && is_domain(domain)).then_some((local, domain))
}

/// Without its port, and empty if it has none. `None` where Go's `url.Parse` fails.
pub(super) fn uri_host(uri: &str) -> Option<&str> {
    let Some((_, rest)) = uri.split_once("://") else {
        return Some("");
    };
    let host = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        Some((host, port)) => port.bytes().all(|c| c.is_ascii_digit()).then_some(host),
        None => Some(host),
    }
}

/// `matchDomainConstraint`: an empty domain matches every name, and a leading dot requires a subdomain.
pub(super) fn within(name: &str, domain: &str) -> bool {
    let split = name.len().checked_sub(domain.len());
    let Some((below, suffix)) = split.and_then(|at| name.split_at_checked(at)) else {
        return false;
    };
    let on_a_label = match domain.starts_with('.') {
        true => !below.is_empty(),
        false => domain.is_empty() || below.is_empty() || below.ends_with('.'),
    };
    on_a_label && suffix.eq_ignore_ascii_case(domain)
}
