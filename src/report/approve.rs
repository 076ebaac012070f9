//! What `approve` did with each request.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::screen::{BOLD, GOOD, PLAIN, Screen, style_of};
use crate::approve::Purpose;
use crate::finding::Severity;
use crate::invocation::Invocation;
use crate::kube::Failure;
use crate::wording::{counted, listed, shown, timestamp};
use crate::workflow::approve::{Answer, Answered, Decision};

pub fn text(answered: &Answered, invocation: &Invocation) -> Screen {
    let mut screen = Screen::default();
    if answered.dry_run {
        screen.heading("Dry run: no request is changed.");
    }
    screen.append(lines(answered, invocation));
    for request in &answered.last_refused {
        let (name, requester) = (shown(request.name()), shown(request.requester()));
        let message = shown(request.closure().unwrap_or_default().message);
        screen.part(style_of(Severity::Warning), "denied earlier");
        screen.line(format_args!(
            " {name} of {requester}, which has sent none since: {message}"
        ));
    }
    screen.gap();
    let counts = answered.decisions.iter().map(|each| word(&each.answer));
    let counts = counts.sorted().dedup_with_count();
    match counts
        .map(|(count, word)| format!("{count} {word}"))
        .join(", ")
    {
        none if none.is_empty() => {
            screen.part(BOLD, "No request of a kubelet is waiting for an answer.")
        }
        counts => screen.part(BOLD, format_args!("Requests of kubelets: {counts}.")),
    };
    match answered.of_other_signers {
        0 => screen.line(""),
        count => screen.line(format_args!(
            " Left alone: {} to other signers.",
            counted(count, "request")
        )),
    }
    screen
}

/// With no heading or summary, for a log.
pub fn lines(answered: &Answered, invocation: &Invocation) -> Screen {
    let mut screen = Screen::default();
    for decision in &answered.decisions {
        let answer = &decision.answer;
        let style = match answer {
            Answer::Join(_) => PLAIN,
            _ if answer.is_fault() => style_of(Severity::Error),
            _ => GOOD,
        };
        let (name, requester) = (shown(&decision.name), shown(&decision.requester));
        screen.part(style, word(answer));
        screen.line(format_args!(
            " {name} of {requester}: {}",
            message(decision)
        ));
        if let Some(advice) = advice(answer) {
            screen.detail("fix", invocation.complete(&advice));
        }
    }
    screen
}

pub fn watching(signs: bool) -> Screen {
    let mut screen = Screen::default();
    screen.line(match signs {
        true => "Watching for kubelets' requests. kpki signs them, since the control plane has no CA key.",
        false => "Watching for kubelets' requests. The controller manager signs those that kpki approves.",
    });
    screen
}

fn word(answer: &Answer) -> &'static str {
    match answer {
        Answer::Approved { .. } => "approved",
        Answer::Signed { .. } => "signed",
        Answer::Denied(_) => "denied",
        Answer::Failed(_) => "failed",
        Answer::Bypassed(_) => "bypassed",
        Answer::Join(_) => "skipped",
        Answer::Unsigned(_) => "unsigned",
        Answer::Unanswered(_) => "unanswered",
    }
}

fn message(decision: &Decision) -> String {
    let granted = |node, sans| match decision.purpose {
        Purpose::Serving => format!("a serving certificate for {}", listed(sans)),
        Purpose::Client => format!("a client certificate for the kubelet on {node}"),
    };
    match &decision.answer {
        Answer::Approved { node, sans } => granted(node, sans),
        Answer::Signed {
            node,
            sans,
            certificate,
        } => {
            let end = certificate.as_ref().map(|it| timestamp(it.not_after()));
            granted(node, sans) + &end.map_or(String::new(), |end| format!(", until {end}"))
        }
        Answer::Denied(refusal) => refusal.to_string(),
        Answer::Failed(refusal) => {
            format!("someone else approved it, and kpki does not sign it because {refusal}")
        }
        Answer::Bypassed(refusal) => {
            format!(
                "someone else approved it for the controller manager to sign, although {refusal}"
            )
        }
        Answer::Join(node) => {
            format!(
                "a bootstrap token asks for a client certificate for {node}, and a token does not show which machine has it"
            )
        }
        Answer::Unsigned(_) => {
            "it is approved, and the controller manager has not signed it".to_owned()
        }
        Answer::Unanswered(
            Failure::Unreachable { cause, .. } | Failure::Status { message: cause, .. },
        ) => format!("the answer to it could not be written: {cause}"),
    }
}

fn advice(answer: &Answer) -> Option<String> {
    match answer {
        Answer::Approved { .. } | Answer::Signed { .. } => None,
        Answer::Denied(refusal) | Answer::Failed(refusal) => refusal.advice().map(str::to_owned),
        Answer::Bypassed(_) => Some("kpki cannot take an approval back. To let only kpki sign, take the CA key off the control plane: set csrSigner: false, and run kpki issue and kpki deploy.".to_owned()),
        Answer::Join(node) => Some(format!("If you are joining {node} now and nothing else answers, list it in the inventory and run kpki approve --join {node}")),
        Answer::Unanswered(_) => Some("If this lasts, delete the request. A kubelet asks again by itself.".to_owned()),
        Answer::Unsigned(_) => Some("Check that the controller manager runs and has the CA key. If the control plane is to have none, set csrSigner: false in the inventory, and kpki signs.".to_owned()),
    }
}

pub fn json(answered: &Answered) -> impl Serialize {
    let count = |wanted: &str| {
        let decisions = answered.decisions.iter();
        decisions
            .filter(|each| word(&each.answer) == wanted)
            .count()
    };
    let words = [
        "approved",
        "signed",
        "denied",
        "failed",
        "bypassed",
        "skipped",
        "unsigned",
        "unanswered",
    ];
    let mut summary = Value::from_iter(words.map(|word| (word, count(word))));
    summary["otherSigners"] = answered.of_other_signers.into();
    json!({
        "dryRun": answered.dry_run,
        "signs": answered.signs,
        "requests": Vec::from_iter(answered.decisions.iter().map(decision_json)),
        "deniedEarlier": Vec::from_iter(answered.last_refused.iter().map(|it| {
            json!({"name": it.name(), "signer": it.purpose, "requester": it.requester(), "message": it.closure().map(|closure| closure.message)})
        })),
        "summary": summary,
    })
}

pub fn decision_json(decision: &Decision) -> Value {
    let answer = &decision.answer;
    let (node, sans, certificate) = match answer {
        Answer::Approved { node, sans } => (Some(node), &sans[..], None),
        Answer::Signed {
            node,
            sans,
            certificate,
        } => (Some(node), &sans[..], certificate.as_ref()),
        Answer::Join(node) | Answer::Unsigned(node) => (Some(node), &[][..], None),
        Answer::Denied(_) | Answer::Failed(_) | Answer::Bypassed(_) | Answer::Unanswered(_) => {
            (None, &[][..], None)
        }
    };
    json!({
        "name": decision.name,
        "signer": decision.purpose,
        "requester": decision.requester,
        "decision": word(answer),
        "reason": answer.refusal().map(|refusal| refusal.reason()),
        "message": message(decision),
        "node": node,
        "sans": sans,
        "serial": certificate.map(|it| it.serial()),
        "notAfter": certificate.map(|it| timestamp(it.not_after())),
    })
}
