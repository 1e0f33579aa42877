//! Issues and reads ECDSA P-256 certificates. Times are durations since the Unix epoch.

use std::time::Duration;

use anyhow::{Context, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

/// An API server's clock may be behind ours.
const BACKDATING: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    der: Vec<u8>,
    pub issued: Duration,
    pub expires: Duration,
    pub dns_names: Vec<String>,
}

impl Certificate {
    pub fn from_der(der: &[u8]) -> anyhow::Result<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der)?;
        let time = |time: x509_parser::time::ASN1Time| {
            Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
        };
        let names = parsed
            .subject_alternative_name()?
            .into_iter()
            .flat_map(|names| &names.value.general_names);
        let dns_names = names.filter_map(|name| {
            if let GeneralName::DNSName(name) = name {
                Some((*name).to_owned())
            } else {
                None
            }
        });
        Ok(Self {
            der: der.to_vec(),
            issued: time(parsed.validity().not_before) + BACKDATING,
            expires: time(parsed.validity().not_after),
            dns_names: dns_names.collect(),
        })
    }

    pub fn all_in(pem: &[u8]) -> anyhow::Result<Vec<Self>> {
        CertificateDer::pem_slice_iter(pem)
            .map(|der| Self::from_der(&der?))
            .collect()
    }

    pub fn to_pem(&self) -> String {
        let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.clone()), unix)
    }

    pub fn is_signed_by(&self, ca: &Self) -> bool {
        let parse = x509_parser::parse_x509_certificate;
        matches!((parse(&self.der), parse(&ca.der)), (Ok((_, own)), Ok((_, ca))) if own.verify_signature(Some(ca.public_key())).is_ok())
    }
}

/// A certificate, any that follow it in its file, and its private key.
#[derive(Clone, PartialEq, Eq)]
pub struct Pair {
    pub certificate: Certificate,
    chain: Vec<Certificate>,
    key_pem: String,
}

impl std::fmt::Debug for Pair {
    // Never the key.
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_struct("Pair")
            .field("expires", &self.certificate.expires)
            .finish_non_exhaustive()
    }
}

impl Pair {
    /// Fails unless both are whole and belong together.
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        ensure!(
            !certificates
                .trim_ascii_end()
                .ends_with(b"BEGIN CERTIFICATE-----"),
            "the certificate file is cut short"
        );
        let mut chain = Certificate::all_in(certificates)
            .context("can't read the certificate")?
            .into_iter();
        let certificate = chain.next().context("there is no certificate")?;
        let pair = Self {
            certificate,
            chain: chain.collect(),
            key_pem: String::from_utf8(key.to_vec())?,
        };
        pair.certified()
            .context("the key is unreadable, or not the certificate's")?;
        Ok(pair)
    }

    pub fn certified(&self) -> anyhow::Result<CertifiedKey> {
        let chain = std::iter::once(&self.certificate)
            .chain(&self.chain)
            .map(|certificate| certificate.der.clone().into());
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes())?;
        Ok(CertifiedKey::from_der(
            chain.collect(),
            key,
            &super::provider(),
        )?)
    }

    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }

    pub fn new_ca(now: Duration, lifetime: Duration) -> anyhow::Result<Self> {
        // Two CAs stand in one bundle, and distinct names keep them apart.
        let mut parameters = parameters(
            &format!("tenure-ca-{:08x}", fastrand::u32(..)),
            &[],
            now,
            now + lifetime,
        )?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Self::new(&parameters.self_signed(&key)?, &key)
    }

    /// A serving certificate from this CA, which it never outlives.
    pub fn issue(
        &self,
        names: &[String],
        now: Duration,
        lifetime: Duration,
    ) -> anyhow::Result<Self> {
        let mut parameters = parameters(
            "tenure",
            names,
            now,
            (now + lifetime).min(self.certificate.expires),
        )?;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_der(
            &self.certificate.der.as_slice().into(),
            KeyPair::from_pem(&self.key_pem)?,
        )?;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Self::new(&parameters.signed_by(&key, &issuer)?, &key)
    }

    fn new(certificate: &rcgen::Certificate, key: &KeyPair) -> anyhow::Result<Self> {
        Ok(Self {
            certificate: Certificate::from_der(certificate.der())?,
            chain: Vec::new(),
            key_pem: key.serialize_pem(),
        })
    }
}

fn parameters(
    subject: &str,
    names: &[String],
    now: Duration,
    expires: Duration,
) -> anyhow::Result<CertificateParams> {
    let date = |time: Duration| {
        anyhow::Ok(time::OffsetDateTime::from_unix_timestamp(
            time.as_secs().try_into()?,
        )?)
    };
    let mut parameters = CertificateParams::new(names)?;
    parameters
        .distinguished_name
        .push(DnType::CommonName, subject);
    parameters.not_before = date(now.saturating_sub(BACKDATING))?;
    parameters.not_after = date(expires)?;
    Ok(parameters)
}
