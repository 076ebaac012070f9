//! One pass over the cluster's requests: read, decide, approve or deny, sign, deliver.

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};

use time::{Duration, OffsetDateTime};

use super::credentials;
use super::decision::{Answer, Answered, Decision};
use super::options::Options;
use super::signer::Signer;
use crate::approve::{Grant, Policy, Queue, Refusal, SigningRequest, State, Verdict};
use crate::error::Result;
use crate::identity::CaName;
use crate::kube::{self, Failure, Route};
use crate::ledger::{RevokedCredentials, Serials};
use crate::plan::Plan;
use crate::workflow::{Context, Workspace};
use crate::x509::Certificate;

/// The controller manager signs within a second of an approval.
const SIGNER_PATIENCE: Duration = Duration::seconds(30);

pub struct Approver<'a> {
    context: &'a Context,
    options: &'a Options,
    signer: Signer,
    /// Whether kpki signs, by the inventory as `connect` last read it.
    signs: bool,
    /// What was said of requests that are still there.
    told: HashSet<(String, Discriminant<Answer>)>,
}

pub struct Round {
    /// False if another writer came between.
    pub is_settled: bool,
    pub version: String,
}

impl<'a> Approver<'a> {
    pub fn new(context: &'a Context, options: &'a Options) -> Self {
        Self {
            context,
            options,
            signer: Signer::default(),
            signs: false,
            told: HashSet::new(),
        }
    }

    /// Reads the store, the inventory and the kubeconfig as they are now. It opens no connection.
    pub fn connect(&mut self) -> Result<Queue> {
        let (credentials, signs) = self.with_plan(true, |workspace, plan| {
            for name in &self.options.join {
                plan.node_named(name.as_str())?;
            }
            let given = self.options.kubeconfig.as_deref();
            Ok((
                credentials::read(workspace, plan, given)?,
                !plan.csr_signer(),
            ))
        })?;
        self.signs = signs;
        let route = Route::new(&credentials, &credentials.server, None)?;
        Ok(Queue(kube::Client::impatient(route)))
    }

    /// Asks for the passphrase now, so that a wrong one does not first show when a kubelet is waiting.
    pub fn check_key(&self) -> Result<()> {
        self.with_plan(true, |workspace, plan| {
            if !plan.csr_signer() && !self.context.dry_run {
                let ca = workspace.authorities.ca(&CaName::CLUSTER)?;
                ca.signer().key.unlock(&self.context.secrets)?;
            }
            Ok(())
        })
    }

    pub fn round(&mut self, queue: &Queue, answered: &mut Answered) -> Result<Round> {
        let requests = queue.read()?;
        answered.of_other_signers = requests.of_other_signers;
        answered.last_refused = requests.last_refused();
        (answered.last_refused)
            .retain(|it| answered.decisions.iter().all(|new| new.name != it.name()));
        let uids: HashSet<&str> = requests.of_kubelets.iter().map(|it| it.uid()).collect();
        self.signer.forget_all_but(&uids);
        self.told.retain(|(uid, _)| uids.contains(uid.as_str()));

        let mut open = requests.of_kubelets;
        open.retain(|request| request.state() != State::Closed && !is_own_work(request));
        let verdicts = self.decide(open, answered)?;
        let (mut is_settled, mut to_sign) = (true, Vec::new());
        for (request, verdict) in verdicts {
            match self.answer(queue, &request, verdict, answered, &mut to_sign) {
                Ok(is_answered) => is_settled &= is_answered,
                Err(failure) => self.pass_over(queue, &request, failure, answered)?,
            }
        }
        if !to_sign.is_empty() {
            is_settled &= self.sign_and_deliver(queue, &to_sign, answered)?;
        }
        let version = requests.version;
        Ok(Round {
            is_settled,
            version,
        })
    }

    fn with_plan<T>(
        &self,
        read_only: bool,
        work: impl FnOnce(&Workspace<'_>, &Plan<'_>) -> Result<T>,
    ) -> Result<T> {
        let context = self.context.at_present();
        let workspace = Workspace::open(&context, read_only)?;
        let project = workspace.project()?;
        // The example's nodes would have every real kubelet denied.
        project.real_inventory()?;
        let plan = project.plan(&project.all_profiles(), Some(&workspace.authorities))?;
        work(&workspace, &plan)
    }

    fn verdicts(
        &self,
        workspace: &Workspace<'_>,
        plan: &Plan<'_>,
        requests: &[SigningRequest],
    ) -> Result<Vec<Verdict>> {
        let authorities = &workspace.authorities;
        let revoked = RevokedCredentials::read(workspace.store(), &authorities.revocations)?;
        let policy = Policy::new(plan, authorities, revoked, &self.options.join)?;
        requests.iter().map(|each| policy.decide(each)).collect()
    }

    /// The files are read again after the requests, so that a node which was added just before it asked is known.
    fn decide(
        &self,
        requests: Vec<SigningRequest>,
        answered: &mut Answered,
    ) -> Result<Vec<(SigningRequest, Verdict)>> {
        (answered.dry_run, answered.signs) = (self.context.dry_run, self.signs);
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        self.with_plan(true, |workspace, plan| {
            answered.signs = !plan.csr_signer();
            let verdicts = self.verdicts(workspace, plan, &requests)?;
            let mut decided = Vec::from_iter(requests.into_iter().zip(verdicts));
            let refused = |(request, verdict): &(SigningRequest, Verdict)| {
                request
                    .certificate()
                    .filter(|_| matches!(verdict, Verdict::Refuse(_)))
            };
            // kpki may have signed it itself, before the node was revoked or the inventory changed.
            if decided.iter().any(|each| refused(each).is_some()) {
                let own = Serials::read(workspace.store())?.serials;
                decided.retain(|each| refused(each).is_none_or(|it| !own.contains(it.serial())));
            }
            Ok(decided)
        })
    }

    /// Returns false if another writer came between.
    fn answer(
        &mut self,
        queue: &Queue,
        request: &SigningRequest,
        verdict: Verdict,
        answered: &mut Answered,
        to_sign: &mut Vec<SigningRequest>,
    ) -> Result<bool, Failure> {
        let (signs, is_live) = (answered.signs, !self.context.dry_run);
        let answer = match (request.state(), verdict) {
            (State::Pending | State::Approved, Verdict::Grant(grant)) if signs && !is_live => {
                signed(&grant, None)
            }
            (State::Approved, Verdict::Grant(_)) if signs => {
                to_sign.push(request.clone());
                return Ok(true);
            }
            (State::Pending, Verdict::Grant(grant)) => {
                if is_live {
                    let Some(approved) = queue.approve(request)? else {
                        return Ok(false);
                    };
                    if signs {
                        to_sign.push(approved);
                        return Ok(true);
                    }
                }
                approved(&grant)
            }
            (state, Verdict::Refuse(refusal)) if is_refusable(state, signs) => {
                if is_live && queue.refuse(request, &refusal)?.is_none() {
                    return Ok(false);
                }
                match state {
                    State::Pending => Answer::Denied(refusal),
                    _ => Answer::Failed(refusal),
                }
            }
            (_, verdict) => match remark(request, verdict, signs) {
                Some(answer) => answer,
                None => return Ok(true),
            },
        };
        self.tell(request, answer, answered);
        Ok(true)
    }

    /// Ends the round only if the other requests would fail too. The next round tries this one again.
    fn pass_over(
        &mut self,
        queue: &Queue,
        request: &SigningRequest,
        failure: Failure,
        answered: &mut Answered,
    ) -> Result<()> {
        if !queue.spares_others(&failure) {
            return Err(failure.into());
        }
        self.tell(request, Answer::Unanswered(failure), answered);
        Ok(())
    }

    /// Returns false if a request changed meanwhile, or the inventory or the revocations did.
    fn sign_and_deliver(
        &mut self,
        queue: &Queue,
        requests: &[SigningRequest],
        answered: &mut Answered,
    ) -> Result<bool> {
        // Decided again under the store's lock, so that no `revoke` comes between.
        let granted = self.with_plan(false, |workspace, plan| {
            let verdicts = requests
                .iter()
                .zip(self.verdicts(workspace, plan, requests)?);
            self.signer.sign(workspace, verdicts)
        })?;
        let mut is_settled = granted.len() == requests.len();
        self.signer.remember(&granted);
        for (request, grant, certificate) in granted {
            match queue.deliver(request, &certificate) {
                Ok(Some(_)) => self.tell(request, signed(&grant, Some(certificate)), answered),
                Ok(None) => {
                    self.tell(request, approved(&grant), answered);
                    is_settled = false;
                }
                Err(failure) => self.pass_over(queue, request, failure, answered)?,
            }
        }
        Ok(is_settled)
    }

    fn tell(&mut self, request: &SigningRequest, answer: Answer, answered: &mut Answered) {
        if (self.told).insert((request.uid().to_owned(), discriminant(&answer))) {
            answered.decisions.push(Decision::new(request, answer));
        }
    }
}

fn is_own_work(request: &SigningRequest) -> bool {
    request.state() == State::Issued && request.is_approved_by_kpki()
}

fn is_refusable(state: State, signs: bool) -> bool {
    state == State::Pending || state == State::Approved && signs
}

fn approved(grant: &Grant) -> Answer {
    let (node, sans) = (grant.node.clone(), grant.identity.san_values());
    Answer::Approved { node, sans }
}

fn signed(grant: &Grant, certificate: Option<Certificate>) -> Answer {
    Answer::Signed {
        node: grant.node.clone(),
        sans: grant.identity.san_values(),
        certificate,
    }
}

/// What the operator should know of a request that kpki does not change.
fn remark(request: &SigningRequest, verdict: Verdict, signs: bool) -> Option<Answer> {
    let is_overdue = |since| OffsetDateTime::now_utc() - since > SIGNER_PATIENCE;
    match (request.state(), verdict) {
        (State::Pending, Verdict::Join(node)) => Some(Answer::Join(node)),
        (State::Approved, Verdict::Join(node)) if signs => Some(Answer::Join(node)),
        (State::Approved, Verdict::Grant(grant)) => {
            (request.approved_at().is_some_and(is_overdue)).then(|| Answer::Unsigned(grant.node))
        }
        (_, Verdict::Refuse(refusal)) if !matches!(refusal, Refusal::NodeUnknown(_)) => {
            Some(Answer::Bypassed(refusal))
        }
        _ => None,
    }
}
