import com.pixelmed.dicom.AttributeList;
import com.pixelmed.validate.DicomSRValidator;

/** PixelMed's validator takes one file, and most of its time to start. This gives it many. */
public class ValidateReports {
    public static void main(String[] files) throws Exception {
        DicomSRValidator validator = new DicomSRValidator();
        for (String file : files) {
            AttributeList attributes = new AttributeList();
            attributes.read(file);
            System.out.print(validator.validate(attributes));
        }
    }
}
