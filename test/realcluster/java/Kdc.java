import java.io.File;
import org.apache.kerby.kerberos.kerb.client.KrbClient;
import org.apache.kerby.kerberos.kerb.server.SimpleKdcServer;

/**
 * Kdc REALM PORT PRINCIPAL... runs a key distribution center. It leaves N.keytab
 * and N.tickets for the Nth principal in the working directory.
 */
public class Kdc {
    public static void main(String[] args) throws Exception {
        SimpleKdcServer kdc = new SimpleKdcServer();
        kdc.setWorkDir(new File("data"));
        kdc.setKdcRealm(args[0]);
        kdc.setKdcHost("127.0.0.1");
        kdc.setKdcTcpPort(Integer.parseInt(args[1]));
        kdc.setAllowUdp(false);
        kdc.init();
        kdc.start();
        KrbClient client = kdc.getKrbClient();
        for (int i = 2; i < args.length; i++) {
            String principal = args[i] + "@" + args[0];
            File keytab = new File((i - 2) + ".keytab");
            kdc.createPrincipal(principal);
            kdc.exportPrincipal(principal, keytab);
            client.storeTicket(client.requestTgt(principal, keytab), new File((i - 2) + ".tickets"));
        }
        new File("ready").createNewFile();
        Thread.currentThread().join();
    }
}
