//! The certificates and keys of a control plane.

use std::fs;
use std::path::Path;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// Writes `ca.crt`, `server.crt` and `server.key` for 127.0.0.1, and `accounts.key` and
/// `accounts.pub`, which sign and verify service account tokens.
pub(crate) fn write(folder: &Path) -> Result<()> {
    // rustls refuses a CA's certificate as a server's, so there are two.
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "kerf-testbed-ca");
    let authority_key = KeyPair::generate()?;
    fs::write(folder.join("ca.crt"), authority.self_signed(&authority_key)?.pem())?;

    let server_key = KeyPair::generate()?;
    let server = CertificateParams::new(["127.0.0.1".to_owned()])?
        .signed_by(&server_key, &Issuer::new(authority, authority_key))?;
    fs::write(folder.join("server.crt"), server.pem())?;
    fs::write(folder.join("server.key"), server_key.serialize_pem())?;

    let accounts_key = KeyPair::generate()?;
    fs::write(folder.join("accounts.key"), accounts_key.serialize_pem())?;
    fs::write(folder.join("accounts.pub"), accounts_key.public_key_pem())?;
    Ok(())
}
