//! A store against its inventory.

rules! {
    NOTHING_ISSUED = "nothing-issued", Error {
        cause: "The store has its CAs, and no node has files.",
        symptom: "there is nothing to deploy",
        repair: "Run kpki issue.",
    }
    PROFILE_NOT_ISSUED = "profile-not-issued", Warning {
        cause: "The inventory calls for profiles that were never issued from this store.",
        symptom: "the programs that they serve have no files, unless another tool gives them some",
        repair: "Run kpki issue.",
    }
    FILE_OUTDATED = "file-outdated", Warning {
        cause: "A file in the store was edited, or the inventory has changed since it was written.",
        symptom: "nodes get something else than the inventory says",
        repair: "Run kpki issue.",
    }
    PROFILE_UPDATED = "profile-updated", Note {
        cause: "A file is as an earlier version of kpki wrote it, and this version's built-in profile gives it other content.",
        symptom: "nodes go without what the newer profile adds",
        repair: "Run kpki issue. It replaces no key for this.",
    }
    LEDGER_INCOMPLETE = "ledger-incomplete", Error {
        cause: "The ledger is lost or damaged, or lacks certificates that the store's folders hold. While part of it is left, this is a warning.",
        symptom: "revoke misses a holder's earlier certificates, which keep working",
        repair: "Restore .kpki/ledger.jsonl from a backup. Without one, kpki issue enters what the folders hold.",
    }
}
