//! The lines of `/etc/passwd` and `/etc/group`, without their password fields.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub gid: u32,
    pub members: Vec<String>,
}

/// What one of the two files lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accounts {
    pub users: Vec<Account>,
    pub groups: Vec<Group>,
}

impl Accounts {
    /// Whether a file of this name may be one of the two, or what one of them links to.
    pub fn may_be_in(file_name: &str) -> bool {
        file_name.ends_with("passwd") || file_name.ends_with("group")
    }

    /// Skips the lines that are not accounts, as the C library does.
    pub fn read(file_name: &str, text: &str) -> Self {
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with('#'));
        let mut accounts = Self::default();
        if file_name.ends_with("passwd") {
            accounts.users = lines.filter_map(user).collect();
        } else {
            accounts.groups = lines.filter_map(group).collect();
        }
        accounts
    }
}

fn user(line: &str) -> Option<Account> {
    let mut fields = line.split(':');
    Some(Account {
        name: fields.next()?.to_owned(),
        uid: fields.nth(1)?.parse().ok()?,
        gid: fields.next()?.parse().ok()?,
        home: fields.nth(1).unwrap_or("").to_owned(),
    })
}

fn group(line: &str) -> Option<Group> {
    let mut fields = line.split(':');
    Some(Group {
        name: fields.next()?.to_owned(),
        gid: fields.nth(1)?.parse().ok()?,
        members: (fields.next().unwrap_or("").split(','))
            .filter(|member| !member.is_empty())
            .map(str::to_owned)
            .collect(),
    })
}
