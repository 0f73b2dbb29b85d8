//! Which addresses may be dialled. An address is refused unless it is plainly public or the operator opened its network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum AddressClass {
    Public,
    Private,
    Loopback,
    LinkLocal,
    SpecialPurpose,
}

const fn v4(octets: [u8; 4], prefix: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix))
}

const fn v6([a, b, c]: [u16; 3], prefix: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(a, b, c, 0, 0, 0, 0, 0), prefix))
}

/// The IANA IPv4 special-purpose registry, and multicast.
const IPV4_BLOCKS: &[(IpNet, AddressClass)] = &[
    (v4([0, 0, 0, 0], 8), AddressClass::SpecialPurpose), // this network
    (v4([10, 0, 0, 0], 8), AddressClass::Private),
    (v4([100, 64, 0, 0], 10), AddressClass::Private), // carrier-grade NAT
    (v4([127, 0, 0, 0], 8), AddressClass::Loopback),
    (v4([168, 63, 129, 16], 32), AddressClass::SpecialPurpose), // not IANA's: Azure's host agent
    (v4([169, 254, 0, 0], 16), AddressClass::LinkLocal),
    (v4([172, 16, 0, 0], 12), AddressClass::Private),
    (v4([192, 0, 0, 0], 24), AddressClass::SpecialPurpose), // protocol assignments
    (v4([192, 0, 2, 0], 24), AddressClass::SpecialPurpose), // documentation
    (v4([192, 31, 196, 0], 24), AddressClass::SpecialPurpose), // AS112
    (v4([192, 52, 193, 0], 24), AddressClass::SpecialPurpose), // multicast tunnelling
    (v4([192, 88, 99, 0], 24), AddressClass::SpecialPurpose), // 6to4 relays
    (v4([192, 168, 0, 0], 16), AddressClass::Private),
    (v4([192, 175, 48, 0], 24), AddressClass::SpecialPurpose), // AS112
    (v4([198, 18, 0, 0], 15), AddressClass::SpecialPurpose),   // benchmarking
    (v4([198, 51, 100, 0], 24), AddressClass::SpecialPurpose), // documentation
    (v4([203, 0, 113, 0], 24), AddressClass::SpecialPurpose),  // documentation
    (v4([224, 0, 0, 0], 3), AddressClass::SpecialPurpose),     // multicast, reserved and broadcast
];

/// The IANA IPv6 special-purpose registry. The first match decides, and what matches nothing is not global unicast.
const IPV6_BLOCKS: &[(IpNet, AddressClass)] = &[
    (IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::LOCALHOST, 128)), AddressClass::Loopback),
    (v6([0xfc00, 0, 0], 7), AddressClass::Private),
    (v6([0xfe80, 0, 0], 10), AddressClass::LinkLocal),
    (v6([0x2001, 0, 0], 23), AddressClass::SpecialPurpose), // protocol assignments, Teredo among them
    (v6([0x2001, 0xdb8, 0], 32), AddressClass::SpecialPurpose), // documentation
    (v6([0x2620, 0x4f, 0x8000], 48), AddressClass::SpecialPurpose), // AS112
    (v6([0x3fff, 0, 0], 20), AddressClass::SpecialPurpose), // documentation
    (v6([0x2000, 0, 0], 3), AddressClass::Public),
];

fn classify(address: IpAddr) -> AddressClass {
    let address = innermost(address);
    let (blocks, unlisted) = match address {
        IpAddr::V4(_) => (IPV4_BLOCKS, AddressClass::Public),
        IpAddr::V6(_) => (IPV6_BLOCKS, AddressClass::SpecialPurpose),
    };
    blocks.iter().find(|(block, _)| block.contains(&address)).map_or(unlisted, |found| found.1)
}

/// The IPv4 address that an IPv6 one stands for, or else the address itself.
fn innermost(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    let (high, low) = match outer.segments() {
        [0, 0, 0, 0, 0, 0, 0, _] => return address, // `::` and `::1`
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] // compatible and mapped
        | [0, 0, 0, 0, 0xffff, 0, high, low] // translated
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low] // NAT64
        | [0x2002, high, low, ..] => (high, low), // 6to4
        _ => return address,
    };
    Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
}

/// Whether a URL's host, in lower case, is surely this machine, so that nobody can listen in.
pub fn is_loopback_host(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// Whether a name can only ever mean a private host.
fn is_internal_name(host: &str) -> bool {
    let host = host.trim_end_matches('.');
    matches!(host.rsplit('.').next(), Some("localhost" | "local" | "internal"))
        || host.ends_with(".home.arpa")
}

#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    pub allowed_networks: Vec<IpNet>,
    pub allow_http: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Not public, and in no network that the operator opened.
    ClosedNetwork(AddressClass),
    /// In an opened network, which this organisation may not reach.
    ClosedToOrganisation(AddressClass),
    PlainHttp,
}

impl AddressPolicy {
    pub fn check(
        &self,
        address: IpAddr,
        is_https: bool,
        may_reach_private: bool,
    ) -> Result<(), Refusal> {
        let address = innermost(address);
        let is_opened = self.allowed_networks.iter().any(|network| network.contains(&address));
        match classify(address) {
            _ if is_opened && may_reach_private => Ok(()),
            AddressClass::Public if is_https || self.allow_http => Ok(()),
            AddressClass::Public => Err(Refusal::PlainHttp),
            class if is_opened => Err(Refusal::ClosedToOrganisation(class)),
            class => Err(Refusal::ClosedNetwork(class)),
        }
    }

    /// For a name with no address yet: whether any address it may come to have could pass.
    pub fn check_unresolved(
        &self,
        host: &str,
        is_https: bool,
        may_reach_private: bool,
    ) -> Result<(), Refusal> {
        if may_reach_private && !self.allowed_networks.is_empty() {
            Ok(())
        } else if is_internal_name(host) {
            Err(Refusal::ClosedNetwork(AddressClass::Private))
        } else if is_https || self.allow_http {
            Ok(())
        } else {
            Err(Refusal::PlainHttp)
        }
    }
}

impl Refusal {
    /// Continues a sentence about the target. It names no address, so that a tenant cannot map a private network.
    pub fn explain(self) -> String {
        match self {
            Self::ClosedNetwork(class) => format!(
                "points to a {class} address; the operator can open its network with --allow-network \
                 (an added organisation also needs allowPrivateTargets)"
            ),
            Self::ClosedToOrganisation(class) => format!(
                "points to a {class} address; networks opened with --allow-network are only for organisations that have allowPrivateTargets"
            ),
            Self::PlainHttp => "must use https; the operator can permit http with --allow-http, or to a private network with --allow-network".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::AddressClass::*;
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    fn opening(network: &str) -> AddressPolicy {
        AddressPolicy { allowed_networks: vec![network.parse().unwrap()], allow_http: false }
    }

    #[test]
    fn addresses_at_the_edges_of_blocks_get_their_class() {
        let cases = [
            (
                Public,
                "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 198.20.0.0 223.255.255.255",
            ),
            (Public, "2001:200:: 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1"),
            (
                Private,
                "10.0.0.0 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 192.168.255.255 fc00:: fd00:ec2::254",
            ),
            (
                Loopback,
                "127.0.0.1 127.255.255.255 ::1 ::ffff:7f00:1 ::7f00:1 64:ff9b::7f00:1 2002:7f00:1::",
            ),
            (LinkLocal, "169.254.169.254 fe80::1 febf:: ::ffff:169.254.169.254"),
            (
                SpecialPurpose,
                "0.0.0.0 192.0.0.170 198.19.255.255 203.0.113.9 224.0.0.1 240.0.0.1 255.255.255.255",
            ),
            (
                SpecialPurpose,
                ":: ::2 64:ff9b:1::808:808 100:: 2001::1 2001:1ff:: 2001:db8::1 3fff:fff:: 5f00:: fec0::1 ff02::1",
            ),
        ];
        for (class, addresses) in cases {
            for address in addresses.split(' ') {
                assert_eq!(classify(ip(address)), class, "{address}");
            }
        }
    }

    #[test]
    fn every_wrapping_of_an_ipv4_address_is_judged_as_that_address() {
        let mut random = fastrand::Rng::with_seed(6);
        let policy = opening("10.0.0.0/9");
        for _ in 0..20_000 {
            let plain = Ipv4Addr::from_bits(random.u32(1 << 16..));
            let bits = u128::from(plain.to_bits());
            let six_to_four = 0x2002 << 112 | bits << 80 | u128::from(random.u64(..));
            let (is_https, may_reach_private) = (random.bool(), random.bool());
            let verdict = |address| policy.check(address, is_https, may_reach_private);
            let prefixed = [0, 0xffff << 32, 0xffff << 48, 0x64_ff9b << 96].map(|high| high | bits);
            for wrapped in prefixed.into_iter().chain([six_to_four]).map(Ipv6Addr::from_bits) {
                assert_eq!(verdict(wrapped.into()), verdict(plain.into()), "{plain} as {wrapped}");
            }
        }
    }

    #[test]
    fn nothing_the_standard_library_calls_local_is_public() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..50_000 {
            let (four, six) =
                (Ipv4Addr::from_bits(random.u32(..)), Ipv6Addr::from_bits(random.u128(..)));
            let is_local = four.is_private() || four.is_loopback() || four.is_link_local();
            if is_local || four.is_multicast() || four.is_documentation() {
                assert_ne!(classify(four.into()), Public, "{four}");
            }
            if six.is_unique_local() || six.is_unicast_link_local() || six.is_multicast() {
                assert_ne!(classify(six.into()), Public, "{six}");
            }
        }
    }

    #[test]
    fn an_opened_network_needs_the_organisations_leave_and_allows_http() {
        use Refusal::{ClosedNetwork, ClosedToOrganisation, PlainHttp};
        let (opened, all_six) = (opening("10.1.0.0/16"), opening("::/0"));
        let lax = AddressPolicy { allow_http: true, ..AddressPolicy::default() };
        for (policy, address, is_https, has_leave, expected) in [
            (&opened, "10.1.2.3", false, true, Ok(())),
            (&opened, "10.1.2.3", true, false, Err(ClosedToOrganisation(Private))),
            (&opened, "10.2.0.1", true, true, Err(ClosedNetwork(Private))),
            (&opened, "8.8.8.8", false, true, Err(PlainHttp)),
            (&all_six, "::ffff:127.0.0.1", true, true, Err(ClosedNetwork(Loopback))),
            (&lax, "8.8.8.8", false, false, Ok(())),
            (&lax, "10.1.2.3", false, true, Err(ClosedNetwork(Private))),
        ] {
            assert_eq!(policy.check(ip(address), is_https, has_leave), expected, "{address}");
        }
    }

    #[test]
    fn unresolved_names_pass_unless_they_never_could() {
        let closed = AddressPolicy::default();
        for host in ["localhost", "app.localhost", "printer.local.", "db.internal", "nas.home.arpa"]
        {
            assert!(closed.check_unresolved(host, true, true).is_err(), "{host}");
            assert_eq!(opening("10.0.0.0/8").check_unresolved(host, false, true), Ok(()), "{host}");
        }
        assert_eq!(closed.check_unresolved("internal.example.com", true, false), Ok(()));
        assert_eq!(closed.check_unresolved("example.com", false, true), Err(Refusal::PlainHttp));
    }
}
