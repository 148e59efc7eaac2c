//! Whether a connection on loopback comes from a program of the node's own user.

#[cfg(target_os = "linux")]
pub(super) use self::linux::LocalUser;
#[cfg(not(target_os = "linux"))]
pub(super) use self::unknown::LocalUser;

#[cfg(target_os = "linux")]
mod linux {
    use std::{io, net::SocketAddr};

    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::{
        AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage,
        inet::{ExtensionFlags, InetRequest, InetResponseHeader, SocketId, StateFlags},
    };
    use netlink_sys::{Socket, protocols::NETLINK_SOCK_DIAG};

    const LOOPBACK_INTERFACE: u32 = 1;
    const ANY_COOKIE: [u8; 8] = [0xff; 8];
    const REPLY_BYTES_MAX: usize = 4096;

    /// Asks the kernel who owns the client's socket, as `ss` does.
    pub(in crate::http) struct LocalUser {
        diagnostics: Socket,
        uid: u32,
    }

    impl LocalUser {
        pub(in crate::http) fn open() -> io::Result<Self> {
            let mut diagnostics = Socket::new(NETLINK_SOCK_DIAG)?;
            diagnostics.bind_auto()?;
            // The socket then takes messages from the kernel alone, which answers within the call that asks.
            diagnostics.connect(&netlink_sys::SocketAddr::new(0, 0))?;
            diagnostics.set_non_blocking(true)?;
            Ok(Self { diagnostics, uid: rustix::process::geteuid().as_raw() })
        }

        pub(in crate::http) fn owns(&mut self, client: SocketAddr, server: SocketAddr) -> bool {
            let Some(socket) = self.look_up(client, server) else { return false };
            // For a connection that is gone, the kernel gives any listener on its port. And a socket that no
            // program has open, and so has no inode, is reported as root's.
            socket.socket_id.destination_port == server.port() && socket.inode != 0 && socket.uid == self.uid
        }

        fn look_up(&mut self, client: SocketAddr, server: SocketAddr) -> Option<InetResponseHeader> {
            let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
                family: if client.is_ipv4() { AF_INET } else { AF_INET6 },
                protocol: IPPROTO_TCP,
                extensions: ExtensionFlags::empty(),
                states: StateFlags::all(),
                socket_id: SocketId {
                    source_address: client.ip(),
                    source_port: client.port(),
                    destination_address: server.ip(),
                    destination_port: server.port(),
                    interface_id: LOOPBACK_INTERFACE,
                    cookie: ANY_COOKIE,
                },
            }));
            request.header.flags = NLM_F_REQUEST;
            request.finalize();
            let mut bytes = vec![0; request.buffer_len()];
            request.serialize(&mut bytes);
            self.diagnostics.send(&bytes, 0).ok()?;

            let mut reply = Vec::with_capacity(REPLY_BYTES_MAX);
            self.diagnostics.recv(&mut reply, 0).ok()?;
            match NetlinkMessage::deserialize(&reply).ok()?.payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(socket)) => Some(socket.header),
                _ => None,
            }
        }
    }

    #[cfg(test)]
    mod tests {
        use std::net::{TcpListener, TcpStream};

        use super::*;

        fn connect(host: &str) -> (TcpStream, TcpStream, SocketAddr) {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let client = TcpStream::connect((host, listener.local_addr().unwrap().port())).unwrap();
            let (server, client_address) = listener.accept().unwrap();
            (client, server, client_address)
        }

        #[test]
        fn a_connection_is_its_user_s_until_it_is_closed() {
            let (client, server, client_address) = connect("127.0.0.1");
            let server_address = server.local_addr().unwrap();
            let mut user = LocalUser::open().unwrap();
            assert!(user.owns(client_address, server_address));

            let mut another = LocalUser { uid: user.uid + 1, ..LocalUser::open().unwrap() };
            assert!(!another.owns(client_address, server_address));

            drop(client);
            let mut root = LocalUser { uid: 0, ..another };
            assert!(!user.owns(client_address, server_address) && !root.owns(client_address, server_address));
        }

        #[test]
        fn a_listener_on_the_client_s_port_is_not_the_client() {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let server_address = "127.0.0.1:4471".parse().unwrap();
            assert!(!LocalUser::open().unwrap().owns(listener.local_addr().unwrap(), server_address));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod unknown {
    use std::{io, net::SocketAddr};

    pub(in crate::http) enum LocalUser {}

    impl LocalUser {
        pub(in crate::http) fn open() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(in crate::http) fn owns(&mut self, _client: SocketAddr, _server: SocketAddr) -> bool {
            match *self {}
        }
    }
}
