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
}
